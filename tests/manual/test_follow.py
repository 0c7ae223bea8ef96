from pathlib import Path

import pytest

from tests.helpers import write
from tests.manual.follow import follow
from tests.manual.limits import names_late_seeds

PAGE = """\
```python
# my_tools.py
WORD = "saved"
```

```sh
# Two commands.
export WORD=one\\
two
false | cat
vllm serve a
```

1. In a list:
   ```sh
   cat > said <<END
   $WORD
   END
   ```

```python
import my_tools
class Unshowable:
    def _repr_html_(self):
        raise ValueError(my_tools.WORD)
Unshowable()
```

```text
%no_such_magic
```

```text
Some output.
```
"""


@pytest.mark.slow
def test_steps_share_their_state_and_each_failure_is_found(tmp_path_factory, monkeypatch):
    with pytest.warns(UserWarning, match="Not run. It needs a GPU"):
        problems = follow(write("a.md", PAGE), tmp_path_factory.mktemp("steps"), monkeypatch)
    assert [problem.split()[0] for problem in problems] == ["a.md:10", "a.md:22", "a.md:30"]
    assert problems[1].endswith("ValueError: saved")
    assert Path("said").read_text() == "onetwo\n"


def test_held_out_seeds_are_noticed():
    late = ["--seed 20", "--seeds 0-9,25", "seed=49", "seeds=range(21)", "for seed in [1, 30]:"]
    early = ["--seeds 0-19 --workers 32", "seeds=range(10, 20), workers=32", "seed=0, task=25"]
    assert [text for text in late + early if names_late_seeds(text)] == late
