-- One row per selected call that a finding's fix changes, and one with no number for the rest; query `requests` instead.
-- A filter in place of that row would keep DuckDB from dropping the join where a query needs no saving.
select case when finding_id is not null then call_no end as call_no, sum(saving_usd) as saving_usd
from selected_savings
group by all
