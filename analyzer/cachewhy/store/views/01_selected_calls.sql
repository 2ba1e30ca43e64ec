-- One row per stored call. A report's period or the dashboard's filters shadow this view; query `requests` instead.
select * from internal.calls
