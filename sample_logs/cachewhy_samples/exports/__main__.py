from pathlib import Path

from cachewhy_samples.exports import write_samples

write_samples(Path(__file__).parents[2] / "formats")
