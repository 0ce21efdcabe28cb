"""`codabot take`."""

import subprocess
import sys

import click

from codabot.cli import terminal
from codabot.cli.verbs import complete_task, open_service
from codabot.config.secrets import child_environment


@click.command()
@click.argument("reference", metavar="ID", shell_complete=complete_task)
@click.option("--no-agent", is_flag=True, help="Only pause the task and print its worktree.")
@terminal.repo_option
def take(reference: str, no_agent: bool) -> None:
    """Pause a task, and open its agent's session in its worktree.

    Edit there as you like. `codabot retry ID` then goes on with your edits.
    """
    from codabot.agents import registry
    from codabot.loop.driver import release_to_user
    from codabot.service.decisions import TaskActions

    service = open_service()
    repo, task = service.find(reference)
    TaskActions(service, service.local_actor(), repo, task).take()
    task, worktree = release_to_user(service.engine, repo, task.id)
    terminal.say(f"{task.id} is paused. Its worktree is {worktree}")
    if not no_agent and sys.stdin.isatty():
        session = task.sessions.get("work")
        name = session.agent if session else service.engine.host.agents(repo.git)[0]
        agent = registry.get(name, service.settings_file.get().agents)
        if argv := agent.interactive(session.id if session else None):
            subprocess.run(argv, cwd=worktree, env=child_environment() | agent.variables(), check=False)
        else:
            terminal.say(f"codabot doesn't know how to open {agent.label} for a person.")
    terminal.say(f"When you are done, `codabot retry {task.id}` goes on with your edits.")
