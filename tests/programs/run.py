#!/usr/bin/env python3
"""Boots the image that `build` made, and runs cases of guest/cases.py in turn. See README.md."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

sys.dont_write_bytecode = True
from history import recommend  # noqa: E402

HERE = Path(__file__).resolve().parent
BUILT = Path(os.environ.get("PROGRAMS_DIR", "/var/tmp/cgsight-programs"))


def write_initrd(work: Path, cgsight: Path, cases: list[str]) -> None:
    files = work / "files"
    for name in "bin", "dev", "root":
        (files / name).mkdir(parents=True)
    shutil.copytree(HERE / "guest", files / "kit")
    shutil.move(files / "kit/init", files)
    shutil.copy(cgsight, files / "kit/cgsight")
    shutil.copy(BUILT / "root/bin/busybox", files / "bin")
    (files / "kit/cases").write_text(" ".join(cases))
    pack = "find . | bin/busybox cpio -o -H newc >../initrd"
    subprocess.run(pack, shell=True, cwd=files, check=True, stderr=subprocess.DEVNULL)


def machine(work: Path, out: Path, counts_instructions: bool) -> list[str]:
    """For CPU, eight CPUs on a clock that counts instructions. For memory, one in real time."""
    cpus = "-smp 8 -icount shift=3,sleep=off" if counts_instructions else "-smp 1"
    fixed = f"""qemu-system-x86_64 -accel tcg {cpus} -m 3G -cpu qemu64,-cx16,+ssse3,+sse4.1,+sse4.2,+popcnt
        -nodefaults -display none -no-reboot -device nvme,serial=1
        -device nvme-ns,drive=root,nsid=1 -device nvme-ns,drive=out,nsid=2"""
    return [
        *fixed.split(),
        *["-kernel", f"{BUILT}/vmlinuz", "-initrd", f"{work}/initrd"],
        *["-drive", f"file={BUILT}/root.img,format=raw,if=none,id=root,snapshot=on"],
        *["-drive", f"file={work}/out.tar,format=raw,if=none,id=out,cache=unsafe"],
        *["-append", "console=ttyS0 maxcpus=1 mitigations=off tsc=reliable panic=-1 quiet init_on_alloc=0"],
        *["-serial", f"file:{out}/console", "-serial", "stdio"],
    ]


def converse(guest: "subprocess.Popen[str]", cgsight: Path) -> int | None:
    """Shows what the guest says and answers what it asks. Returns how many cases failed, if it finished."""
    assert guest.stdin and guest.stdout
    failures = None
    for line in guest.stdout:
        word, _, rest = line.partition(" ")
        if word == "ASK":
            print(json.dumps(recommend(cgsight, json.loads(rest))), file=guest.stdin, flush=True)
        elif word == "FINISHED":
            failures = int(rest)
        else:
            print(line, end="", flush=True)
    return failures


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cgsight", type=Path, help="an optimised binary")
    parser.add_argument("cases", nargs="+", help="names, or patterns such as 'fit-*'")
    parser.add_argument("--out", type=Path, default=BUILT / "out", help="for logs, answers and recordings")
    parser.add_argument("--minutes", type=float, default=60, help="when to give up")
    args = parser.parse_args()
    for_cpu = {case.startswith("cpu-") for case in args.cases}
    if len(for_cpu) > 1:
        parser.error("cpu-* cases need another machine than the rest, so run them apart")
    args.out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        write_initrd(work, args.cgsight, args.cases)
        with (work / "out.tar").open("wb") as disk:
            disk.truncate(256 << 20)
        command = machine(work, args.out, for_cpu.pop())
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as guest:
            timer = threading.Timer(args.minutes * 60, guest.kill)
            timer.start()
            try:
                failures = converse(guest, args.cgsight.resolve())
            finally:
                timer.cancel()
                guest.kill()
        subprocess.run(["tar", "-C", args.out, "-xmf", work / "out.tar"], check=True)
    if failures is None:
        print(f"run.py: the cases did not finish; see {args.out}/console", file=sys.stderr)
        return 2
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
