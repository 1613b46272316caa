"""Damaged, foreign and newer files are refused, and a failed write loses nothing."""

import json
import os
import pickle
import zipfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import KFold

import fastreg as fr

X = np.random.default_rng(0).standard_normal((40, 3))
Y = X @ [1, 2, 3] + np.sin(np.arange(40))


@pytest.fixture
def path(tmp_path):
    fr.ols(X, Y).save(tmp_path / "model")
    return tmp_path / "model"


def rewrite(path, change=lambda text: text, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    members["manifest.json"] = change(members["manifest.json"].decode())
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def test_a_changed_byte_is_noticed_or_harmless(path):
    sound, expected = path.read_bytes(), fr.ols(X, Y)
    refused = 0
    for at in range(0, len(sound), 13):
        path.write_bytes(sound[:at] + bytes([sound[at] ^ 0x41]) + sound[at + 1 :])
        try:
            fit = fr.load(path)
        except ValueError as error:
            assert "damaged" in str(error)
            refused += 1
        else:
            assert_array_equal(fit.predict(X, "prediction"), fr.load(path).predict(X, "prediction"))
            assert_array_equal(fit.coef, expected.coef)
            assert str(fit.summary()) == str(expected.summary())
    assert refused > len(sound) / 13 / 2


@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.999])
def test_a_cut_file(path, share):
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(ValueError, match=r"model' is damaged"):
        fr.load(path)


def test_files_of_other_kinds(tmp_path):
    (tmp_path / "a").write_bytes(pickle.dumps(fr.ols(X, Y)))
    np.savez(tmp_path / "b.npz", X)
    for name in ("a", "b.npz"):
        with pytest.raises(ValueError, match="not saved by fastreg"):
            fr.load(tmp_path / name)
    with pytest.raises(FileNotFoundError):
        fr.load(tmp_path / "absent")


def test_a_newer_file(path):
    rewrite(path, lambda _: json.dumps({"format": "fastreg", "version": 99}))
    with pytest.raises(ValueError, match="version 99, from a newer fastreg"):
        fr.load(path)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"class": "Reader"', '"class": "Popen"'),
        ('"<f8"', '"O"'),
        ('"shape": [1, 3]', '"shape": [1000000, 1000000]'),
        ('"index": 1,', '"index": 0,'),
        ('"content": ', '"content": ' + "[" * 100_000),
    ],
    ids=["class", "dtype", "shape", "index", "depth"],
)
def test_a_wrong_manifest(path, old, new):
    rewrite(path, lambda text: text.replace(old, new))
    with pytest.raises(ValueError, match="damaged"):
        fr.load(path)


def test_a_file_cannot_expand(path):
    rewrite(path, compression=zipfile.ZIP_DEFLATED)
    with pytest.raises(ValueError, match="compressed"):
        fr.load(path)


def test_an_oversized_manifest_is_neither_read_nor_written(path, monkeypatch):
    before = path.read_bytes()
    monkeypatch.setattr("fastreg.storage.archive.LARGEST_MANIFEST", 100)
    monkeypatch.setattr(zipfile.ZipFile, "read", None)
    for attempt in (fr.load, fr.ridge(X, Y).save):
        with pytest.raises(ValueError, match="the limit is 100"):
            attempt(path)
    assert path.read_bytes() == before


def test_a_huge_file_of_another_kind(path):
    os.truncate(path, 2**36)
    with pytest.raises(ValueError, match="not saved by fastreg"):
        fr.load(path)
    path.unlink()


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_that_would_never_end(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(ValueError, match="not a regular file"):
        fr.load(tmp_path / "pipe")


@pytest.mark.parametrize("failure", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_a_failed_write_leaves_the_old_file(path, monkeypatch, failure):
    def fail(_):
        raise failure

    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(failure)):
        fr.ridge(X, Y).save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_an_unfitted_estimator_is_not_saved(path):
    with pytest.raises(NotFittedError):
        fr.Ridge().save(path)
    assert isinstance(fr.load(path), fr.OLSResult)


def test_replacing_keeps_permissions_and_links(path):
    path.chmod(0o600)
    link = path.with_name("link")
    link.symlink_to(path)
    fr.Ridge().fit(X, Y).save(link)
    assert link.is_symlink()
    assert path.stat().st_mode & 0o777 == 0o600
    assert isinstance(fr.load(path), fr.Ridge)


def test_paths_that_cannot_be_written(tmp_path):
    with pytest.raises(ValueError, match="not a regular file"):
        fr.ols(X, Y).save(tmp_path)
    with pytest.raises(FileNotFoundError, match=r"absent.model"):
        fr.ols(X, Y).save(tmp_path / "absent" / "model")


def test_a_parameter_that_is_code_is_needed_only_to_fit_again(path):
    model = fr.RidgeCV(cv=KFold(4)).fit(X, Y)
    model.save(path)
    loaded = fr.load(path)
    assert_array_equal(loaded.predict(X), model.predict(X))
    loaded.save(path)
    with pytest.raises(ValueError, match="cv was a KFold"):
        loaded.fit(X, Y)
    assert fr.load(path, cv=KFold(4)).fit(X, Y).alpha_ == model.alpha_
    with pytest.raises(TypeError, match="does not need basis="):
        fr.load(path, basis=np.sin)


def test_a_subclass_is_not_saved_as_its_parent(path):
    class Clipped(fr.Ridge):
        def predict(self, X):
            return super().predict(X).clip(0)

    with pytest.raises(TypeError, match="cannot save a Clipped"):
        Clipped().fit(X, Y).save(path)


def test_series_and_indexes_in_parameters_are_saved_as_data(path):
    frame = pd.DataFrame(X.round(), columns=["a", "b", "c"])
    factors = pd.Series({"c": 0.0, "b": 9.0, "a": 1.0})
    options = {"penalty_factor": factors, "categorical": frame.columns[:1]}
    model = fr.LassoCV(alphas=pd.Series([0.1, 0.3]), **options).fit(frame, Y)
    model.save(path)
    assert_array_equal(fr.load(path).fit(frame, Y).coef_, model.coef_)


def test_a_report_on_other_libraries_objects_loads_with_or_without_them(path):
    values = [KFold(2), KFold(3)]
    curve = fr.complexity_curve(fr.RidgeCV(), X, Y, parameter="cv", values=values, cv=2)
    curve.save(path)
    assert_array_equal(fr.load(path).test_error, curve.test_error)
    assert "<KFold, not saved>" in str(fr.load(path))
    assert list(fr.load(path, values=values).values) == values
