import hashlib
import stat
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

from gpucad.archive.patients import SECRET_VARIABLE, is_outdated, pseudonym, same_patients, secret
from gpucad.classifier.folds import link_groups
from gpucad.errors import InputError


def unkeyed(patient_id):
    """The pseudonym of release 0.1."""
    digest = hashlib.scrypt(patient_id, salt=b"gpucad patient", n=256, r=8, p=1, dklen=8)
    return f"patient-{digest.hex()}"


@pytest.fixture
def log_in(monkeypatch, tmp_path):
    def as_user(name):
        monkeypatch.delenv(SECRET_VARIABLE, raising=False)
        monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
        monkeypatch.setenv("HOME", str(tmp_path / name))
        return tmp_path / name / ".config/gpucad/secret"

    return as_user


def test_each_user_has_a_private_secret_that_a_team_can_share(log_in, monkeypatch):
    file = log_in("first")
    with ThreadPoolExecutor(8) as pool:
        (name,) = set(pool.map(pseudonym, [b"12345"] * 8))
    assert list(file.parent.iterdir()) == [file]
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert unkeyed(b"12345")[-16:] not in name

    log_in("second")
    assert pseudonym(b"12345")[-16:] != name[-16:]
    assert is_outdated(name)
    monkeypatch.setenv(SECRET_VARIABLE, str(file))
    assert pseudonym(b"12345") == name
    assert not is_outdated(name)


def test_old_pseudonyms_are_joined_with_new_ones_and_left_alone_otherwise():
    old = [unkeyed(b"1"), unkeyed(b"2")]
    assert same_patients([*old, "p7"]) == {}
    assert same_patients([*old, pseudonym(b"2"), "p7"]) == {
        old[0]: pseudonym(b"1"),
        old[1]: pseudonym(b"2"),
    }
    assert [is_outdated(name) for name in (old[0], "p7", "")] == [True, False, False]


def test_pseudonyms_of_two_secrets_do_not_mix(log_in):
    log_in("first")
    theirs = pseudonym(b"1")
    log_in("second")
    assert same_patients([theirs, "p7"]) == {}
    for other in (pseudonym(b"1"), unkeyed(b"1")):
        with pytest.raises(InputError, match="different secrets"):
            same_patients([theirs, other])


def test_a_weak_secret_is_refused(tmp_path, monkeypatch):
    (tmp_path / "secret").write_text("1234\n")
    monkeypatch.setenv(SECRET_VARIABLE, str(tmp_path / "secret"))
    with pytest.raises(InputError, match="at least 16"):
        pseudonym(b"1")


def test_with_no_home_the_secret_lasts_for_the_run(log_in, tmp_path, capsys):
    (tmp_path / "nobody").touch()
    log_in("nobody")
    assert secret() == secret()
    assert capsys.readouterr().err.count("for this run alone") == 1


def test_folds_keep_a_patient_of_an_old_and_a_new_table_together():
    groups = [unkeyed(b"1"), unkeyed(b"2"), pseudonym(b"1"), pseudonym(b"3")]
    cases = pd.DataFrame({"group": groups, "label": "benign", "digest": "", "fingerprint": ""})
    assert link_groups(cases).tolist() == [0, 1, 0, 2]
