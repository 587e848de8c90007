-- Whether skills help, for DuckDB and ClickHouse alike. Load that engine's file first.

-- Both arms of each trial, by each outcome. Outcomes from git are left out until they have settled,
-- since until then only some of their values are known.
CREATE OR REPLACE VIEW trial_arms AS
SELECT t.trial AS trial, t.skill AS skill, t.origin AS origin, t.tried AS tried, t.usual AS usual,
    t.share AS share, o.key AS key, t.is_treated AS is_treated,
    count(*) AS sessions, avg(o.value) AS mean,
    -- A true or false outcome gets one more of each, so that its variance is never zero.
    if(min(o.is_boolean) = 1,
       (sum(o.value) + 1) * (count(*) - sum(o.value) + 1) / pow(count(*) + 2, 2),
       var_samp(o.value)) AS variance
FROM trials AS t
JOIN outcomes AS o ON o.id = t.id
JOIN sessions AS s ON s.id = t.id
WHERE o.from_git = 0 OR date_diff('hour', s.started, now()) >= 24 * if(o.key = 'merged', 14, 28)
GROUP BY t.trial, t.skill, t.origin, t.tried, t.usual, t.share, o.key, t.is_treated;

-- What offering the skill does to each outcome, with a 95% interval for one look at the data.
CREATE OR REPLACE VIEW effects AS
SELECT trial, skill, share, key,
    sum(if(is_treated = 1, sessions, 0)) AS treated,
    sum(if(is_treated = 0, sessions, 0)) AS controls,
    sum(if(is_treated = 1, mean, -mean)) AS difference,
    difference - 1.96 * sqrt(sum(variance / sessions)) AS low,
    difference + 1.96 * sqrt(sum(variance / sessions)) AS high
FROM trial_arms
WHERE sessions >= 10
GROUP BY trial, skill, origin, tried, usual, share, key
HAVING count(*) = 2;
