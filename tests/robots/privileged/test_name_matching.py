from rpent_nb.robots.privileged.segmentation_tools import match


def test_a_full_name_matches_only_itself():
    assert match("akita_black_bowl_2", "akita_black_bowl_2") == 1
    assert match("akita_black_bowl_2", "akita_black_bowl_1") == 0
    assert match("bowl 2", "akita_black_bowl_2") > match("bowl 2", "akita_black_bowl_1")
    assert match("plate 1", "basket_1") == 0
