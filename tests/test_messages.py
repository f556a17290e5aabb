import time

import pytest

from npubench import progress
from npubench.errors import InputError
from npubench.matrix.keys import KEYS


@pytest.mark.parametrize("key", ["dtype", "out_dtype", "retype"])
@pytest.mark.parametrize(
    "word",
    ["int4", "i4", "uint8", "ui8", "FP16", "f16", "half", "f64", "f8E4M3FN", "bfp16", "mxint8"],
)
def test_another_type_is_called_unsupported_and_no_slip(key, word):
    with pytest.raises(InputError, match=r"^that type is not supported.*bf16"):
        KEYS[key].kind.parse(word)


def test_a_slip_still_gets_its_guess_and_a_prefix_is_passed_over(cli):
    done = cli("run", "none", "--set", "shape=64x64x64", "--set", "dtype=bf61")
    assert (done.status, "did you mean 'bf16'?" in done.err) == (2, True)
    assert list(map(KEYS["dtype"].kind.parse, ("torch.bfloat16", "int8_t"))) == ["bf16", "i8"]


def test_a_file_gets_progress_while_the_work_goes_on(capsys, monkeypatch):
    monkeypatch.setattr(progress, "_LEAST_PAUSE_S", 0.01)
    written, deadline = "", time.monotonic() + 30
    with progress.progress_bar(3) as bar:
        bar.advance()
        bar.announce("12 designs: [bold]matmul")
        while "designs" not in written and time.monotonic() < deadline:
            time.sleep(0.01)
            written += capsys.readouterr().err
        time.sleep(0.1)
        assert not capsys.readouterr().err  # since nothing has changed
    assert written.startswith("0:00:") and written.endswith(" 1/3 12 designs: [bold]matmul\n")
