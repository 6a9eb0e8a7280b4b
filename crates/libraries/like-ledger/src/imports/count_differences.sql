SELECT count(*) FILTER (WHERE verdict = 'real' AND line IS NOT NULL),
       count(*) FILTER (WHERE verdict = 'real' AND line IS NULL),
       count(*) FILTER (WHERE verdict = 'newer'),
       count(*) FILTER (WHERE verdict = 'suspended'),
       count(*) FILTER (WHERE verdict = 'capped'),
       max(last) FILTER (WHERE verdict = 'real')
FROM differences
