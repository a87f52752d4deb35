from planner.text import printable, quoted


def test_what_a_terminal_would_obey_is_escaped():
    assert printable("a\x1b[2J\n\x9b\u202e\udc80") == r"a\x1b[2J\n\x9b\u202e\udc80"


def test_ordinary_text_is_kept():
    assert printable("café/猫 <b>") == "café/猫 <b>"


def test_a_long_value_is_cut_short():
    assert quoted("abcdef\n", 3) == "'abc...'"
