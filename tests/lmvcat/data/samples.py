"""Small files that several tests read, whole or damaged."""

# An ARFF file
HEADER = """\
% a comment
@RELATION 'songs: -C -2 -split 50'
@attribute 'beats per minute' REAL
@attribute\tkey\t{C, 'D, flat', E}  % a remark
@attribute live {no,yes}
@attribute "it's sad" {0,1}
@attribute loud{0,1}

@DATA
"""
DENSE = "1.5,C,no,1,0\n% between rows\n0, 'D, flat', yes, ?, 1, {2}\n-2\tE\tno\t0\t0\n"
SPARSE = "{0 1.5,3 1}\n{1 'D, flat', 2 yes, 3 ?, 4 1}, {2}\n{ 0 -2, 1 E }\n"

# One table
TEXT = """\
id,img_1,img_2,txt_1,txt_2,label_sky,label_café
a,1.5,-2,1234.5,0,1,0
b,,,7,8.25,0,?
c,0,0,-1,2,,1
"""
EUROPEAN = TEXT.replace(",", ";").replace(".", ",")

# A folder
FILES = {
    "audio.csv": "id,f1,f2\n3,5,6.5\n1,1,2\n",
    "text.tsv": "f1\tID\n0.5\t001\n0.25\t2.0\n0\t3\n",
    "labels.csv": "id,sky,sea\n1,1,0\n2,0,?\n3,1,1\n",
}

PIECES = [
    *(bytes([byte]) for byte in b",;\t|\n\r \"'{}%?#@-.019e\\[]_\0\xff"),
    *(
        word.encode()
        for word in ("id", "tags", "nan", "1e999", "9" * 30, "²", "٣", "Total", "\n\n")
    ),
]


def damaged(text, rng):
    content = bytearray(text.encode() if isinstance(text, str) else text)
    for _ in range(rng.randint(1, 5)):
        start = rng.randrange(len(content) + 1)
        end = start + rng.choice([0, 0, 1, 1, 4, 20, 999])
        copied = content[rng.randrange(len(content) + 1) :][:12]
        content[start:end] = rng.choice([b"", copied, *rng.choices(PIECES, k=4)])
    return bytes(content)
