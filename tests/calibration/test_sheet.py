import pytest

from npubench.calibration.sheet import read_sheet
from npubench.errors import InputError

PLAIN = "id,device,M,N,K,latency_us\na,npu1,4096,64,32,1234.5\n"


@pytest.fixture
def read(tmp_path):
    def run(content):
        path = tmp_path / "rows.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return [(line.words, line.counts, line.amounts) for line in read_sheet(path)]

    return run


@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        "\ufeff" + PLAIN.replace("\n", "\r\n"),
        PLAIN.replace(",", "\t"),
        "id;device;M;N;K;latency_us\na;npu1;4096;64;32;1234,5\n",
        "id;device;M;N;K;latency_us\na;npu1;4.096;64;32;1.234,5\n",
        'id,device,M,N,K,latency_us\na,npu1,"4,096",64.0,32,"1,234.5"\n',
        "ID, Device, m, n, k, Latency (µs)\na, npu1, 4 096, 64, 32, 1234.5\n",
        PLAIN.replace("latency_us", "Latency (\N{GREEK SMALL LETTER MU}s)"),
        PLAIN.replace("latency_us", "LATENCY (µS)".upper()),
        "My designs,,\n\n" + PLAIN.replace("\n", "\n,,,,,\n") + "Measured in May\n",
        "id,device,M,N,K,latency_us,rows,notes\na,npu1,4096,64,32,1234.5,n/a,slow\n",
    ],
)
def test_a_spreadsheets_spellings_read_alike(read, text):
    words, counts = {"id": "a", "device": "npu1"}, {"m": 4096, "n": 64, "k": 32}
    assert read(text) == [(words, counts, {"latency_us": 1234.5})]


def test_small_letters_beside_capitals_are_the_tile(read):
    ((words, counts, amounts),) = read(
        "M,K,N,m,k,n,dtype_in,dtype_out,It1,It2,It3\n256,512,128,64,32,16,bf16,f32,310,900,300\n"
    )
    assert counts == {"m": 256, "k": 512, "n": 128, "tile_m": 64, "tile_k": 32, "tile_n": 16}
    assert (words["in_dtype"], words["out_dtype"], amounts) == ("bf16", "f32", {"latency_us": 310})


@pytest.mark.parametrize("spell", [str, str.lower, str.upper])
def test_the_time_of_a_wrong_result_is_no_measurement(read, spell):
    rows = read(spell("M,K,N,It1,Status\n256,512,128,310,PASS\n512,512,128,95,FAIL\n"))
    assert [counts["m"] for _, counts, _ in rows] == [256, 512]
    assert [amounts for *_, amounts in rows] == [{"latency_us": 310}, {}]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no line is a header"),
        (PLAIN.splitlines()[0], "no rows"),
        (PLAIN.encode("utf-16"), "not UTF-8"),
        (PLAIN.replace("device", "M"), "the column m occurs twice"),
        ("M,N,K,m,tile_m\n8,8,8,4,4", "m and tile_m both give the tile"),
        ("m,k,n,It1\n32,16,16,9000", "m is the tile: give the shape in a column M"),
        ("m,k,n,M,K,N,It1\n512,512,512,64,64,64,400", "line 2: its tile is larger than its shape"),
        (PLAIN.replace("64", "many"), "line 2: n = 'many' is not a number"),
        (PLAIN.replace("64", "6.5"), "not a whole number"),
        (PLAIN.replace("64", "-64"), "must be from 0"),
        (PLAIN.replace("1234.5", "0"), "must be above 0"),
        (PLAIN.replace("1234.5", "1234,5"), "line 2 has more cells"),
        ("M;N;K;latency_us\n64;64;64;1.234\n", "decimal mark or a thousands separator"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(read, content, message):
    with pytest.raises(InputError, match=f"rows.csv: .*{message}"):
        read(content)
