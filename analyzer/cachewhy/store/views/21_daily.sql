-- One row per template, model and UTC day.
select
    utc_day(started_at) as day, -- NULL for calls without a time
    template_id, -- The prompt template
    model, -- The model
    count(*) as requests, -- The number of calls
    hit_ratio(read_tokens, prompt_tokens) as hit_ratio, -- Read tokens over prompt tokens, among calls that report reads
    request_hit_rate(read_tokens) as request_hit_rate, -- The share of those calls with any read
    sum(prompt_tokens)::bigint as prompt_tokens, -- Input tokens of all kinds
    sum(read_tokens)::bigint as read_tokens, -- Input read from the cache
    sum(write_tokens)::bigint as write_tokens, -- Input written to the cache
    sum(cost_usd) as cost_usd, -- The cost of the priced calls
    sum(wasted_write_usd) as wasted_write_usd -- Paid for unread writes above the input price
from selected_requests
group by all
