"""Which forge and repo a remote stands for: forks, SSH aliases, and where each token may go."""

from contextlib import closing

import pytest

from codabot.config import files, paths, secrets
from codabot.config.settings import GiteaSettings, RepoSettings, UserSettings
from codabot.demo.loopback import LoopbackServer, Response
from codabot.doctor.diagnosis import load_context
from codabot.doctor.forges import examine
from codabot.forges.connect import Forges
from codabot.git.repository import Repository
from codabot.net.errors import ApiRefused, ApiUnavailable
from codabot.tasks.errors import CodaError
from tests.forges.hosted import Hosted
from tests.support.gitea import RealGitea
from tests.support.waiting import need

ALIASES = """\
Host github-work github.com-work
  HostName ssh.github.com
Host lab
  HostName gitlab.example.test
Host tea
  HostName git.example.test
  Port 2222
Host gitlab.com
  HostName altssh.gitlab.com
"""


def hosting_of(world, address, **settings):
    """It makes no request, and no connection."""
    world.git("config", "remote.origin.url", address)
    with closing(Forges()) as forges:
        return forges.hosting(UserSettings(**settings), Repository.around(world.repo))


@pytest.mark.parametrize(
    ("address", "forge", "link"),
    [
        ("git@github-work:a/b.git", "GitHub", "https://github.com/a/b/compare/main...x"),
        ("ssh://git@github.com-work/a/b", "GitHub", "https://github.com/a/b/compare/main...x"),
        ("lab:a/b.git", None, "https://gitlab.example.test/a/b/-/merge_requests/new?"),
        ("git@gitlab.com:a/b.git", None, "https://gitlab.com/a/b/-/merge_requests/new?"),
        ("tea:a/b.git", "Gitea", "https://git.example.test:3000/tea/a/b/compare/main...x"),
        ("https://git.example.test:3000/tea/a/b", "Gitea", "https://git.example.test:3000/tea/a/b/compare/"),
        ("https://git.example.test:3000/other/a/b", None, "https://git.example.test:3000/other/a/b"),
        ("https://git.example.test:4000/tea/a/b", None, "https://git.example.test:4000/tea/a/b"),
        ("https://github-work/a/b", None, "https://github-work/a/b"),
    ],
)
def test_an_address_or_an_ssh_alias_leads_to_its_forge_and_a_live_link(world, home, address, forge, link):
    need("ssh")
    world.write({".ssh/config": ALIASES}, home)
    hosting = hosting_of(world, address, gitea={"url": "https://Git.example.test:3000/tea/api/v1/"})
    assert (hosting.forge and hosting.forge.name, hosting.link("main", "x")[: len(link)]) == (forge, link)


def test_gits_own_ssh_command_resolves_the_alias(world):
    need("ssh")
    world.write({"ssh config": ALIASES}, world.folder)
    world.git("config", "core.sshCommand", f"ssh -F '{world.folder}/ssh config'")
    assert hosting_of(world, "git@github-work:a/b.git").remote.host == "github.com"


def test_giteas_token_goes_only_to_the_address_in_the_users_own_settings(world, monkeypatch):
    seen, elsewhere = [], []
    other = LoopbackServer(lambda request: elsewhere.append(request) or Response())
    moved = Response(status=301, headers={"Location": f"{other.url}/api/v1/repos/a/b"})
    own = LoopbackServer(lambda request: seen.append(request.headers["Authorization"]) or moved)
    world.callback(own.stop)
    world.callback(other.stop)
    monkeypatch.setenv("GITHUB_TOKEN", "made-up-for-github")
    assert hosting_of(world, f"{other.url}/a/b.git", gitea={"url": own.url}).forge is None

    world.git("config", "remote.origin.url", f"{own.url}/a/b.git")
    with closing(Forges()) as forges:
        forge = forges.hosting(UserSettings(gitea={"url": own.url}), Repository.around(world.repo)).forge
        for token, told in (("", "GITEA_TOKEN"), ("“quoted-token”", "a character that no token has")):
            monkeypatch.setenv("GITEA_TOKEN", token)
            with pytest.raises(ApiRefused, match=told):
                forge.check("a/b")
        monkeypatch.setenv("GITEA_TOKEN", "made-up-for-gitea")
        with pytest.raises(ApiUnavailable, match=r"gitea\.url"):
            forge.check("a/b")
    assert (seen, elsewhere) == (["Bearer made-up-for-gitea"], [])
    assert "GITEA_TOKEN" not in secrets.child_environment()

    world.repo_settings(gitea={"url": other.url})
    with pytest.raises(CodaError, match="gitea"):
        files.load(paths.repo_settings_file(world.repo), RepoSettings)
    with pytest.raises(ValueError, match="https"):
        GiteaSettings(url="http://git.example.test")


@pytest.mark.thorough
def test_in_a_fork_the_base_and_the_target_are_the_parents(tmp_path, gitea_server):
    with Hosted(tmp_path, lambda world: RealGitea(world, gitea_server)) as hosted:
        gitea = hosted.forge
        fork = gitea.fork("maintainer")
        hosted.git("remote", "rename", "origin", "upstream")
        hosted.git("remote", "add", "origin", f"{gitea.url}/{fork}.git")
        hosted.git("fetch", "-q", "origin")
        newer = gitea.commit("main", {"newer.txt": "newer\n"})

        first = hosted.shipped("a")
        second = hosted.shipped("b", first.id)
        assert (first.base_sha, hosted.seen["a"], second.delivery.pull_request) == (
            newer,
            ["newer.txt"],
            None,
        )
        pull = gitea.pull()
        assert (pull["base"]["repo"]["full_name"], pull["head"]["repo"]["full_name"]) == ("acme/calc", fork)
        assert (gitea.tip(first.branch), gitea.api("GET", f"repos/{fork}/pulls")) == ("", [])
        (diagnosis,) = examine(load_context(Repository.around(hosted.repo))[0])
        assert diagnosis.detail == f"The token reaches acme/calc. Branches are pushed to its fork {fork}."

        hosted.request(first, second)
        hosted.reach(second, "landed")
        assert hosted.base_files() == ["a.txt", "b.txt", "newer.txt"]


def test_upstream_is_the_parent_only_with_pull_requests_and_unless_the_user_says_otherwise(world):
    own = world.git("rev-parse", "HEAD")
    world.git("clone", "-q", "--bare", str(world.add_remote()), str(parent := world.folder / "parent.git"))
    world.git("remote", "add", "upstream", str(parent))
    newer = world.commit({"newer.txt": "newer\n"})
    world.git("push", "-q", str(parent), "main")
    world.git("push", "-q", "origin", f"{own}:refs/heads/only-here")
    git = Repository.around(world.repo)
    assert git.fresh_base(None, 30).sha == own
    git.uses_pull_requests = lambda: True
    assert [git.fresh_base(name, 30).sha for name in (None, "only-here")] == [newer, own]
    for setting in (("coda.baseRemote", "origin"), ("remote.origin.gh-resolved", "base")):
        world.git("config", *setting)
        assert (git.parent, git.fresh_base(None, 30).sha) == (None, own)
        world.git("config", "--unset", setting[0])
