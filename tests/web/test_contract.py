"""`python -m tests.web.test_contract` writes `docs/reference/openapi.json` anew."""

import json
from pathlib import Path

import pytest

from codabot.web.site import api_app

CONTRACT = Path(__file__).parents[2] / "docs" / "reference" / "openapi.json"
EXAMPLES = 6


def test_the_contract_is_current():
    assert json.loads(CONTRACT.read_text()) == api_app().openapi(), __doc__


@pytest.mark.thorough
def test_generated_requests_meet_no_500_and_get_what_the_contract_says(stage):
    import schemathesis
    from hypothesis import HealthCheck, Phase, given, settings
    from hypothesis import strategies as st
    from schemathesis.checks import not_a_server_error
    from schemathesis.specs.openapi.checks import response_schema_conformance, status_code_conformance

    from tests.transcripts.samples import A, prompt, reply

    stage.commit({"docs/solutions/a/note.md": "# A note"})
    stage.repo.index.refresh()
    stage.archive([prompt("Hello"), reply("Hi")])
    task = stage.finish(stage.work(stage.approve(stage.plan()), {"calc.py": "fixed\n"}))
    schema = schemathesis.openapi.from_path(CONTRACT).exclude(path_regex="/stream$")  # those never end
    checks = [not_a_server_error, status_code_conformance, response_schema_conformance]
    answered = set()

    for operation in (result.ok() for result in schema.get_all_operations()):
        modes = [operation.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode]

        @settings(max_examples=EXAMPLES, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
        @given(st.one_of(modes), st.booleans())
        def ask(case, made_up):
            if not made_up:  # or nearly every request would end at "no such task"
                case.query = {
                    name: v for name, v in (case.query or {}).items() if name not in ("repo", "task")
                }
                case.path_parameters = {"id": task.id if "tasks" in case.path else A}
            answer = case.call(
                base_url=stage.url, headers={"Authorization": stage.http.headers["Authorization"]}
            )
            case.validate_response(answer, checks=checks)
            answered.add((case.operation.label, answer.status_code))

        ask()

    assert len({label for label, status in answered if status < 300}) >= 19
    assert {404, 422} <= {status for _, status in answered}


if __name__ == "__main__":
    CONTRACT.write_text(json.dumps(api_app().openapi(), indent=2, ensure_ascii=False) + "\n")
