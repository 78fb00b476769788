-- The keys of the restraint dictionaries and custom models that no entry version or job refers to.
SELECT key FROM restraint_dictionaries
WHERE NOT EXISTS (SELECT FROM entries WHERE key = ANY (restraints))
  AND NOT EXISTS (SELECT FROM procrastinate_jobs WHERE args -> 'request' -> 'restraints' ? key)
UNION ALL
SELECT model.name FROM qmeanbrane_models AS model
WHERE NOT EXISTS (SELECT FROM entries WHERE forced_model = model.name)
  AND NOT EXISTS (SELECT FROM procrastinate_jobs WHERE args -> 'request' ->> 'model' = model.name)
