"""Queries to start from, by the question that each answers."""

FOR_CALLS, FOR_EXPORTS = "Which templates waste the most?", "What do the usage exports hold?"
EXAMPLES = {
    FOR_CALLS: """select name, requests, hit_ratio, cost_usd, wasted_write_usd
from templates
order by wasted_write_usd desc nulls last""",
    "What does each cause cost in tokens?": """select cause, count(*) as requests, sum(lost_tokens) as lost_tokens
from requests
group by cause
order by lost_tokens desc nulls last""",
    "Where do prompts diverge?": """select name, path, change, count(*) as requests
from divergences
join templates using (template_id)
group by all
order by count(*) desc""",
    "How does each model do by day?": """select utc_day(started_at) as day, model, count(*) as requests,
    hit_ratio(read_tokens, prompt_tokens) as hit_ratio, sum(cost_usd) as cost_usd
from requests
group by all
order by day, model""",
    "Which requests wasted the most?": """select request_id, started_at, model, cause, write_tokens, wasted_write_usd
from requests
order by wasted_write_usd desc nulls last
limit 50""",
    FOR_EXPORTS: """select model, api_key,
    hit_ratio(read_tokens, prompt_tokens) as hit_ratio, sum(cost_usd) as cost_usd
from usage_buckets
group by all
order by cost_usd desc nulls last""",
}
