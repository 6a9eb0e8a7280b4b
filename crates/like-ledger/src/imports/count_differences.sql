SELECT count(*) FILTER (WHERE verdict = 'real' AND line IS NOT NULL),
       count(*) FILTER (WHERE verdict = 'real' AND line IS NULL),
       count(*) FILTER (WHERE verdict = 'newer'),
       count(*) FILTER (WHERE verdict = 'suspended'),
       max(last) FILTER (WHERE verdict = 'real')
FROM differences
