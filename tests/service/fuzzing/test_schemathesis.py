"""No request to any operation gets a 5xx, or an answer other than the description promises.

BROTHWATCH_FUZZ_EXAMPLES=10 makes it the long run: on both databases, with that percentage of the
jobs left to run.
BROTHWATCH_FUZZ_SEED picks other requests.
"""

import os

import pytest
import schemathesis

from tests.service.fuzzing.plant import PLANT, Furnished
from tests.service.fuzzing.trials import Trials

EXAMPLES = int(os.environ.get("BROTHWATCH_FUZZ_EXAMPLES", 0))
SEED = int(os.environ.get("BROTHWATCH_FUZZ_SEED", 0))


# The quick run takes the database that refuses more: null characters, and large integers.
@pytest.mark.parametrize("database", ["sqlite", "postgres"][not EXAMPLES :], indirect=True)
@pytest.mark.timeout(0 if EXAMPLES else 600)
def test_every_operation(database, start, model, caplog):
    service = start(database, PLANT)
    description = service.get(f"{service.url}/openapi.json")
    schema = schemathesis.openapi.from_dict(description)
    schema.config.update(base_url=service.url)
    operations = [each.ok() for each in schema.get_all_operations()]
    reading = [each for each in operations if each.method == "get"]
    changing = [each for each in operations if each.method != "get"]
    trials = Trials(Furnished(service, model), description, SEED, EXAMPLES or 1, bool(EXAMPLES))
    try:
        # What an odd request has stored may break only the reading of it.
        for operation in (*(reading if EXAMPLES else ()), *changing, *reading):
            trials.run(operation)
    finally:
        trials.close()

    answers = [status for statuses in trials.statuses.values() for status in statuses]
    refused = [label for label, statuses in trials.statuses.items() if min(statuses) >= 300]
    print(f"{len(operations)} operations, {len(answers)} requests,", end=" ")
    print(f"{sum(status < 300 for status in answers)} accepted; never accepted: {refused}")
    assert not trials.findings, "\n\n".join(f"{k}\n{v}" for k, v in trials.findings.items())
    assert not [each.message for each in caplog.records if each.levelname == "ERROR"]
    assert len(refused) <= len(operations) // 10
