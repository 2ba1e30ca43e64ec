-- One row per template whose hit ratio in the newest 24 hours is clearly below that of the seven days before.
-- Clearly means by 10 points and by 4 standard errors, with 10 calls or more on each side.
with recent as (
    select
        template_id,
        started_at > (select newest_at from internal.state) - 86400 as is_latest,
        count(*) as requests,
        hit_ratio(read_tokens, prompt_tokens) as hit_ratio,
        greatest(var_samp(read_tokens / nullif(prompt_tokens, 0)), 0.01) as variance
    from selected_calls
    where read_tokens is not null and started_at > (select newest_at from internal.state) - 8 * 86400
    group by all
    having count(*) >= 10
)

select
    template_id, -- The prompt template
    coalesce(name, template_id) as template, -- Its name
    latest.requests, -- Its calls in the newest 24 hours
    latest.hit_ratio, -- Their hit ratio
    baseline.requests as baseline_requests, -- Its calls in the seven days before
    baseline.hit_ratio as baseline_hit_ratio -- Their hit ratio
from (select * from recent where is_latest) as latest
join (select * from recent where not is_latest) as baseline using (template_id)
join internal.templates using (template_id)
where baseline.hit_ratio - latest.hit_ratio >= greatest(
    0.1, 4 * sqrt(latest.variance / latest.requests + baseline.variance / baseline.requests)
)
