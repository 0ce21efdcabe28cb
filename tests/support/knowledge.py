"""A folder of documents with its index."""

from codabot.config.knowledge import KnowledgeSettings
from codabot.knowledge.index import Index
from codabot.state.database import SharedDatabase
from codabot.state.docs_schema import SCHEMA


def write(root, path, text):
    file = root / path
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(text.encode() if isinstance(text, str) else text)
    return file


class Base:
    def __init__(self, folder):
        self.root = folder / "repo"
        self.root.mkdir()
        self.settings = KnowledgeSettings()
        database = SharedDatabase(self.root / ".coda/state.db", [SCHEMA])
        self.index = Index(self.root, database, lambda: self.settings, folder / "state/unmerged")

    def configure(self, **settings):
        self.settings = KnowledgeSettings(**settings)

    def write(self, path, text):
        return write(self.root, path, text)

    def note(self, name, text):
        return self.write(f"docs/solutions/bugs/{name}.md", text)

    def search(self, text, **filters):
        self.index.refresh()
        return self.index.search(text, **filters)

    def names(self, text, **filters):
        return [hit.path.rpartition("/")[2].removesuffix(".md") for hit in self.search(text, **filters)]
