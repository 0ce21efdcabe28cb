"""Starts a task of any kind, for the surfaces where the kind is a field of one form."""

from codabot.loop.repo import Repo
from codabot.service import requests, reviews
from codabot.service.service import Service
from codabot.service.task_request import Request
from codabot.tasks.basics import Actor
from codabot.tasks.task import Task


def start(service: Service, actor: Actor, repo: Repo, request: Request) -> Task:
    if request.kind == "review":
        return reviews.start(service, actor, repo, request, request.base)
    return requests.submit(service, actor, repo, request)
