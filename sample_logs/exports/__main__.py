from pathlib import Path

from sample_logs.exports import write_samples

write_samples(Path(__file__).parents[1] / "formats")
