"""Data sets by name, on small trees in their real layouts. No test downloads anything."""

import pickle
from types import SimpleNamespace
from urllib.error import URLError

import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from torchvision import datasets

from couq_dist.data.loading import open_features
from couq_dist.data.source import Source
from couq_dist.data.sources import class_lists
from couq_dist.errors import UserError
from tests.data.pictures import archive, picture, write_tree


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path):
    def refuse(*_, **__):
        raise URLError("offline")

    monkeypatch.setenv("COUQ_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(datasets.utils, "download_url", refuse)


def test_digits_are_scikit_learns_and_their_labels_match(load, labels_of):
    assert list(labels_of("digits").values()) == list(map(str, load_digits().target))
    features = load(Source(builtin="digits", classes=[0, 1], max_per_class=20))
    assert cross_val_score(KNeighborsClassifier(1), features.vectors, features.labels).mean() > 0.9


def test_eurosat_is_downloaded_once_and_a_broken_download_is_not_used(labels_of, monkeypatch):
    names = ["AnnualCrop/AnnualCrop_1.jpg", "Forest/Forest_1.jpg"]
    with pytest.raises(UserError, match=r"Cannot download EuroSAT.*offline"):
        labels_of("eurosat")

    def unpack(url, download_root, md5):
        write_tree(f"{download_root}/2750", next(attempts))
        if not outcomes.pop(0):
            raise KeyboardInterrupt

    attempts, outcomes = iter([names[:1], names]), [False, True]
    monkeypatch.setattr(datasets.eurosat, "download_and_extract_archive", unpack)
    with pytest.raises(KeyboardInterrupt):
        labels_of("eurosat")
    for _ in range(2):
        assert labels_of("eurosat") == {name: name.split("/")[0] for name in names}


def test_a_mistyped_path_starts_no_download(tmp_path, labels_of):
    with pytest.raises(UserError, match="no folder at"):
        labels_of(Source(builtin="plants", path=str(tmp_path / "inatualist")))


def test_cifar100_gets_its_superclasses_and_test_split(tmp_path, tiny, monkeypatch):
    (folder := tmp_path / "cifar-100-python").mkdir()
    planes = [np.asarray(picture(n, (32, 32))).transpose(2, 0, 1).ravel() for n in range(3)]
    contents = {
        "train": {"data": np.stack(planes[:2]), "fine_labels": [0, 1]},
        "test": {"data": np.stack(planes[2:]), "fine_labels": [1]},
        "meta": {"fine_label_names": ["apple", "train"]},
    }
    for name, content in contents.items():
        (folder / name).write_bytes(pickle.dumps(content))
    monkeypatch.setattr(datasets.cifar, "check_integrity", lambda *_: True)

    coarse, fine = (
        open_features(Source(builtin=name, path=str(tmp_path)), tiny, store=tmp_path / ".store")
        for name in ("cifar100", "cifar100_fine")
    )
    assert coarse.samples.labels == ["fruit_and_vegetables", "vehicles_1", "vehicles_1"]
    assert fine.samples.labels == ["apple", "train", "train"]
    assert fine.samples.is_test.tolist() == [False, False, True]
    np.testing.assert_array_equal(fine.image(fine.samples.ids[2]), picture(2, (32, 32)))


def test_the_class_lists_agree_with_the_reference_data(shared_data, labels_of):
    table = shared_data / "cifar100.vit_s16_dino.parquet"
    fine, coarse = labels_of(Source.of(table, label_column="fine_label")), labels_of(table)
    assert {fine[name]: coarse[name] for name in fine} == class_lists.CIFAR100_SUPERCLASS
    assert list(class_lists.PLACES) == (shared_data / "places-50.txt").read_text().split()


def test_places_has_its_fifty_classes_and_val_as_the_test_set(tmp_path, tiny, common_store):
    categories = [f"/{name[0]}/{name}" for name in ("airfield", *class_lists.PLACES)]
    held_out = [f"Places365_val_{n:08d}.jpg" for n in (1, 2)]
    train = [f"data_256_standard{category}/00000001.jpg" for category in categories]
    write_tree(tmp_path, [*train, *(f"val_256/{name}" for name in held_out)])
    listed = "\n".join(f"{category} {code}" for code, category in enumerate(categories))
    (tmp_path / "categories_places365.txt").write_text(listed)
    (tmp_path / "places365_val.txt").write_text(f"{held_out[0]} 0\n{held_out[1]} 3\n")

    source = Source(builtin="places", path=str(tmp_path))
    features = open_features(source, tiny, store=common_store)
    assert features.samples.labels == [*class_lists.PLACES, "canal/natural"]
    assert features.samples.is_test.nonzero()[0].tolist() == [50]
    assert features.image(features.samples.ids[-1]) is not None


def test_plants_are_twenty_species_spread_over_the_kingdom(tmp_path, labels_of):
    taxa = ["Animalia_P_C_O_F_Apis"] + ["Plantae_P_C_O_F_Rosa"] * 40
    write_tree(tmp_path / "2021_train", [f"{n:05d}_{t}_s{n}/a.jpg" for n, t in enumerate(taxa)])
    source = Source(builtin="plants", path=str(tmp_path))
    assert list(labels_of(source).values()) == [f"Rosa s{n}" for n in range(2, 41, 2)]
    assert list(labels_of(Source.of(source, classes=("Rosa s3",))).values()) == ["Rosa s3"]


def test_plants_check_for_room_and_keep_only_their_species(tmp_path, labels_of, monkeypatch):
    def download(url, folder, name, md5):
        members = {f"train/{n:05d}_Plantae_P_C_O_F_Rosa_s{n}/a.jpg": b"%d" % n for n in range(40)}
        archive(folder / name, members)

    monkeypatch.setattr(datasets.utils, "download_url", download)
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=200e9))
    source = Source(builtin="plants", path=str(tmp_path))
    with pytest.raises(UserError, match=r"needs about 242.4 GB .* 200.0 GB free"):
        labels_of(source)
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=250e9))
    for _ in range(2):
        assert list(labels_of(source).values()) == [f"Rosa s{n}" for n in range(1, 40, 2)]
    assert len([*tmp_path.rglob("*.jpg"), *tmp_path.rglob("*.gz")]) == 20
    assert list(labels_of(Source.of(source, classes=("Rosa s2",))).values()) == ["Rosa s2"]


def test_imagenet21k_ood_needs_a_copy_with_its_synsets(tmp_path, labels_of):
    from timm.data import ImageNetInfo

    synsets = class_lists.IMAGENET21K_OOD
    outside = set(ImageNetInfo("imagenet-12k").label_names()) - set(ImageNetInfo().label_names())
    assert len(outside.intersection(synsets)) == 50
    with pytest.raises(UserError, match="needs registration"):
        labels_of("imagenet21k_ood")
    source = Source(builtin="imagenet21k_ood", path=str(tmp_path))
    write_tree(tmp_path, [f"{wnid}/{wnid}_1.JPEG" for wnid in ("n01440764", *synsets[1:])])
    with pytest.raises(UserError, match=f"lacks 1 of its 50 class folders, such as '{synsets[0]}'"):
        labels_of(source)
    write_tree(tmp_path, [f"{synsets[0]}/{synsets[0]}_1.JPEG"])
    assert tuple(labels_of(source).values()) == synsets
