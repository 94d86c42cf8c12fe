import stat

import pytest

from gpucad.atomic import atomic_path, draft_prefix


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o444, 0o664])
def test_a_replaced_file_keeps_its_mode(tmp_path, mode):
    target = tmp_path / "scores.csv"
    target.write_text("old")
    target.chmod(mode)
    with atomic_path(target) as draft:
        draft.write_text("new")
        assert stat.S_IMODE(draft.stat().st_mode) == 0o600
    assert (target.read_text(), stat.S_IMODE(target.stat().st_mode)) == ("new", mode)


@pytest.mark.parametrize(
    "names", [("x" * 60 + "1.csv", "x" * 60 + "2.csv"), ("𝄞" * 61 + ".a.csv", "𝄞" * 61 + ".b.csv")]
)
def test_outputs_that_begin_alike_do_not_claim_each_others_drafts(tmp_path, names):
    first, second = (tmp_path / name for name in names)
    with atomic_path(first) as draft:
        draft.write_text("first")
        assert draft.name.startswith(draft_prefix(first))
        assert not draft.name.startswith(draft_prefix(second))
    assert list(tmp_path.iterdir()) == [first]
