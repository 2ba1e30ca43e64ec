-- One row per value that a filter can take, the most used first. `fields` are the filters' columns in `requests`.
with used as (
    select {fields}, tags, count(*) as calls from requests group by all
    union all by name
    select model, provider, api_key, count(*) as calls from usage_buckets group by all
),

choices as (
    unpivot (select * exclude (tags) from used) on {fields} into name field value choice
    union all by name
    select 'tag' as field, unnest(tags) as choice, calls from used
)

select field, choice from choices
group by field, choice
qualify row_number() over (partition by field order by sum(calls) desc, choice) <= $most
order by field, sum(calls) desc, choice
