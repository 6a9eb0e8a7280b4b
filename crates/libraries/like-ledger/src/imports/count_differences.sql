SELECT count(*) FILTER (WHERE verdict = 'real' AND line IS NOT NULL) AS ledger_lacks,
       count(*) FILTER (WHERE verdict = 'real' AND line IS NULL) AS source_lacks,
       count(*) FILTER (WHERE verdict = 'newer') AS newer,
       count(*) FILTER (WHERE verdict = 'suspended') AS suspended,
       count(*) FILTER (WHERE verdict = 'capped') AS capped,
       max(last) FILTER (WHERE verdict = 'real') AS latest
FROM differences
