"""What indexing costs at ten times the corpus."""

import json
import re
import subprocess
import sys

from conftest import BINARY, DATA

# A child's peak memory starts at its parent's, so the binary is started by a small process.
MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
"""


def cost(folder, copies):
    """Peak MiB and bytes on disk. Each copy has words of its own, so the vocabulary grows too."""
    corpus, index = folder / f"{copies}.jsonl", folder / f"index-{copies}"
    with corpus.open("w") as out:
        for copy in range(copies):
            for document in map(json.loads, (DATA / "corpus.jsonl").read_text().splitlines()):
                text = re.sub(r"\w{8,}", rf"{copy}\g<0>", document["text"])
                print(
                    json.dumps({**document, "_id": f"{copy}-{document['_id']}", "text": text}),
                    file=out,
                )
    command = [
        sys.executable,
        "-S",
        "-c",
        MEASURE,
        BINARY,
        "index",
        corpus,
        "--into",
        index,
        "--json",
    ]
    indexed, usage = subprocess.check_output(command, text=True).splitlines()
    assert json.loads(indexed)["added"] == 1400 * copies
    seconds, memory = map(float, usage.split())
    disk = sum(file.stat().st_size for file in index.iterdir())
    print(
        f"{1400 * copies} documents: {seconds:.2f} s of CPU, {memory:.0f} MiB at most,",
        f"{disk / 2**20:.1f} MiB on disk",
    )
    return memory, disk


def test_ten_times_the_corpus_takes_at_most_ten_times_the_room(tmp_path):
    """The time is printed and not judged, because it depends on what else the machine does."""
    (memory, disk), (memory_at_ten, disk_at_ten) = cost(tmp_path, 1), cost(tmp_path, 10)
    assert memory_at_ten <= 10 * memory
    assert disk_at_ten <= 10.5 * disk
