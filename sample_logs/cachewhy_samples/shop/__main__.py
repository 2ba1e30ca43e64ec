from pathlib import Path

from cachewhy import zstd
from cachewhy_samples.shop.week import demo_logs

for file_name, content in demo_logs().items():
    (Path(__file__).parents[1] / "demo" / file_name).write_bytes(zstd.compress(content, 19))
