import numpy as np
import pytest

from planner.device.sizes import format_size, parse_size
from planner.errors import InputError


@pytest.mark.parametrize(
    "value",
    [
        *(524288, 524288.0, np.int64(524288), "524288", "524288.0", "524288 B", "524288 bytes", "0x80000", "0X8_0000"),
        *("512K", "512k", "512 Ki", " 512\u00a0KiB ", "512kib", "0.5 MiB", ".5M", "0,5 MiB", "0.500 MiB"),
        *("524_288", "524,288", "524 288", "524'288", "524.288 kB"),
    ],
)
def test_spellings_of_one_size(value):
    assert parse_size(value) == 524288


@pytest.mark.parametrize(
    ("value", "size"), [("512 kB", 512_000), ("2 MB", 2_000_000), ("1G", 2**30), ("0.1 KiB", 102), ("1.048.576", 2**20)]
)
def test_units(value, size):
    assert parse_size(value) == size


@pytest.mark.parametrize("value", ["512 KB", "512 kb", "4 Mb", "4mb", "1,024 KiB", "524.288", "0100"])
def test_ambiguous_sizes(value):
    with pytest.raises(InputError, match="ambiguous"):
        parse_size(value)


@pytest.mark.parametrize(
    "value",
    ["", "K", ".", "-1", -1, "1.5", 1.5, "1 2", "1,2,3", "5 Kbit", "9" * 5000, 2**70, True, None, np.inf, np.nan, [1]],
)
def test_other_values_are_refused(value):
    with pytest.raises(InputError):
        parse_size(value)


def test_format_size():
    sizes = [0, 1023, 55296, 1_505_280, 2**20 - 1, 2**30]
    assert list(map(format_size, sizes)) == ["0 B", "1023 B", "54 KiB", "1.4 MiB", "1.0 MiB", "1 GiB"]
