"""Calls the service through a client that openapi-python-client has just generated."""

import os
from datetime import UTC, datetime

from likes_client import AuthenticatedClient, models
from likes_client.api.admin import get_status
from likes_client.api.items import (
    add_to_tally,
    get_feed,
    lookup,
    turn_off,
    turn_on,
    write_batch,
)
from likes_client.api.jobs import get_job, start_job
from likes_client.api.lists import get_ranking, list_users

client = AuthenticatedClient(os.environ["LIKES_URL"], os.environ["LIKES_TOKEN"])
big, odd = "9007199254740993", "a/b, 赞+%"

written = turn_on.sync("post", big, "like", "7", client=client)
assert written == models.Written(active=True, changed=True, count=1), written
long_ago = datetime(2020, 1, 1, tzinfo=UTC)
assert turn_off.sync("post", big, "like", "7", client=client, at=long_ago).active
for _ in range(2):
    seen = add_to_tally.sync("post", big, "view", client=client, idempotency_key="k")
    assert seen.count == 1, seen

writes = [
    models.BatchWrite(kind="tag", item=odd, action="like", user=7, active=True),
    models.BatchWrite(kind="post", item=big, action="like", user="8", active=True),
    models.BatchWrite(kind="post", item=1, action="view"),
    models.BatchWrite(kind="post", item="first", action="view"),
]
reply = write_batch.sync(client=client, body=models.Batch(writes))
assert [type(result) for result in reply.results] == [
    models.Written,
    models.Written,
    models.Tallied,
    models.Failed,
], reply

page = get_feed.sync("tag", client=client, ids=[odd, "other"], user="7")
assert [(item.id, item.active["like"]) for item in page.items] == [
    (odd, True),
    ("other", False),
], page
items = [models.LookupItem(kind="post", id=big)]
page = lookup.sync(client=client, body=models.Lookup(items=items))
assert page.items[0].counts.to_dict() == {"like": 2, "view": 1}, page

first = list_users.sync("post", big, "like", client=client, limit=1)
last = list_users.sync("post", big, "like", client=client, cursor=first.next_)
assert [entry.user for entry in first.entries + last.entries] == ["8", "7"]
assert last.next_ is None and last.entries[0].at > long_ago
assert get_ranking.sync("post", "like", client=client).entries[0].item == big

request = models.JobRequest(models.JobType.ERASE_ITEMS, kind="post", items=[1])
job = start_job.sync(client=client, body=request)
assert get_job.sync(job.id, client=client).type_ is models.JobType.ERASE_ITEMS
assert get_status.sync(client=client).partitions[0].id == 0

problem = turn_on.sync("post", "first", "like", "7", client=client)
assert (problem.status, problem.field) == (400, "item"), problem
print("passed")
