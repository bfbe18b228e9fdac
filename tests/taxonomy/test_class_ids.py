from signtree.taxonomy.classes import normalize_class_id


def test_normalize_class_id_strips_zero_padding_only_from_integers():
    spellings = ["00014", "\uff11\uff14", "000", "007a", "274.10"]
    assert [normalize_class_id(text) for text in spellings] == ["14", "14", "0", "007a", "274.10"]
