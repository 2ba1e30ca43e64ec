-- One row per input record that could not be used, up to 10,000 for a log. `sources` counts them all.
select
    source_file, -- The log
    source_line, -- The line in it, from 1
    reason -- What is wrong with it
from internal.rejects
