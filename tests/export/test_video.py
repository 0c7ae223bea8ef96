from rpent_nb.cli import main


def test_the_path_may_be_under_the_home_but_may_not_be_a_folder(session, home, capsys):
    words = ["video", str(session.output_dir), "--size", "32", "--out"]
    assert main([*words, "~/film.mp4"]) == 0
    assert (home / "film.mp4").is_file()
    assert main([*words, "."]) == 2
    assert "is a folder. Name a file" in capsys.readouterr().err
