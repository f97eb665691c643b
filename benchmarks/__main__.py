"""python -m benchmarks [TOPIC [OPTION ...]]: one topic, or each in turn in a process of its own."""

import importlib
import inspect
import subprocess
import sys
from pathlib import Path

# A topic is a module with a `main`. These need arguments or a GPU, and run by their names.
TOPICS = sorted(
    {file.stem for file in Path(__file__).parent.glob("*.py") if "\ndef main(" in file.read_text()}
    - {"bare_pool", "extraction_gpu", "extraction_peer"}
)

if __name__ == "__main__":
    if len(sys.argv) == 1:
        runs = [subprocess.run([sys.executable, "-m", "benchmarks", topic]) for topic in TOPICS]
        sys.exit(max(abs(run.returncode) for run in runs))
    if sys.argv[1] not in TOPICS:
        sys.exit(f"{__doc__}\nTopics: {', '.join(TOPICS)}")
    main = importlib.import_module(f"benchmarks.{sys.argv[1]}").main
    main(sys.argv[2:]) if inspect.signature(main).parameters else main()
