-- The rows of `findings`, the dearest last. That view would also join every call, which a ranking does not need.
with saved as (
    select finding_id, sum(saving_usd) as saving_usd from selected_savings group by finding_id having bool_or(is_affected)
)

select template_id, finding_id, cause
from saved
join internal.findings using (finding_id)
order by round(saving_usd, 6) nulls first, finding_id desc
