-- One row per input record that could not be used.
select
    source_file, -- The log
    source_line, -- The line in it, from 1
    reason -- What is wrong with it
from internal.rejects
