SELECT EXISTS (SELECT FROM imports WHERE NOT EXISTS (SELECT FROM jobs WHERE id = imports.id AND state <> 'running'))
