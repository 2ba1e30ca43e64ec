-- One row per finding, with the place in its example request.
select findings.*, path, char_offset, token_index, change, was, now, caret
from findings
left join internal.calls on request_id = example_request_id and calls.cause = findings.cause
order by rank
