import random

from pipeline.learning.labels import categories
from pipeline.learning.labels.categories import Classifier, describe_labels
from storage.files.folds import Labels
from storage.types.entries import LabelEntry, UnlabelEntry
from tests.storage.rig import digest, open_store


def test_saved_learning_quarantines_what_learning_afresh_does(tmp_path, monkeypatch):
    journal, pick = open_store(tmp_path).journal, random.Random(2)
    encoded, encode = [], categories.encode

    def quarantined(save=False):
        labels = journal.fold(Labels())
        expected = {key[1] for key in Classifier(labels.all()).quarantined}
        encoded.clear()
        found = describe_labels(labels, labels.all(), save=save)
        assert {label.hash for label in found if label.quarantined} == expected
        return expected

    monkeypatch.setattr(categories, "encode", lambda entry: encoded.append(entry) or encode(entry))
    for number in range(90):
        family = pick.randrange(3)
        name = "abc"[(family + (number % 10 == 9)) % 3]  # every tenth is wrong
        contracts = [100 * family + n for n in range(1, 60)] + [1000 + number]
        journal.append(LabelEntry(1, digest(number), name, contracts=contracts))
        if number in (39, 79):
            quarantined(save=True)
    assert digest(89) in quarantined()
    assert len(encoded) == 18
    journal.append(UnlabelEntry(1, digest(88)))
    assert quarantined()
    assert len(encoded) == 17
    journal.append(UnlabelEntry(1, digest(3)))
    assert quarantined()
    assert len(encoded) == 88
