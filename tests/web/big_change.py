"""A made-up change to any number of files, for tests, pictures and the benchmark."""

from itertools import islice, product

from codabot.tasks.records import Finding

AREAS = ("billing", "cart", "catalog", "checkout", "coupons", "exports", "mail", "orders", "search", "stock")
NOUNS = ("audit", "batch", "draft", "history", "item", "price", "quote", "refund", "rule", "total")
LAYERS = ("api", "jobs", "store")
WITH_FINDING = "shop/billing/audit_store.py"


def paths(count):
    every = (f"shop/{area}/{noun}_{layer}.py" for area, noun, layer in product(AREAS, NOUNS, LAYERS))
    return list(islice(every, count))


def module(path, *, changed):
    """About 100 lines. The change touches three places in it, with long stretches between them."""
    lines = [f'"""What {path} does with amounts."""', ""]
    lines += ["from shop.money import Cents" if changed else "from decimal import Decimal", ""]
    for number in range(12):
        kind = "Cents" if changed and number in (3, 9) else "Decimal" if number in (3, 9) else "int"
        lines += [
            "",
            f"def amount_{number}(order, rate: float = 0.2) -> {kind}:",
            f'    """The amount for step {number}, with tax."""',
            "    total = sum(line.price * line.count for line in order.lines)",
            f"    if total > {100 * (number + 1)}:",
            f"        total -= order.discount({number})",
            f"    return {kind}(total * (1 + rate))",
            "",
        ]
    return "\n".join(lines)


def finished(stage, count=300, name="cents"):
    stage.commit({path: module(path, changed=False) + f"# {name}\n" for path in paths(count)})
    task = stage.approve(stage.plan(stage.draft("Hold every amount in cents", name=name)))
    files = {path: module(path, changed=True) + f"# {name}\n" for path in paths(count)}
    task = stage.work(task, files, "Every amount is now a whole number of cents.")
    detail = "`Cents` cuts the fraction off, so a total can come out one cent low."
    return stage.finish(
        task, findings=[Finding("1", "P2", "Tax is rounded down", detail, f"{WITH_FINDING}:35")]
    )
