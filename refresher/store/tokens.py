"""Tokens for the HTTP API. Only their hashes are stored."""

import hashlib
import secrets
from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa

from refresher.errors import InvalidRequest, NotFound
from refresher.parsing.dates import now
from refresher.parsing.ids import shown
from refresher.parsing.names import read_name
from refresher.store import revocation_journal
from refresher.store.schema import tokens
from refresher.store.transactions import Transaction

ROLES = ("door", "operator", "helpdesk", "monitor")
COLUMNS = sa.select(
    tokens.c.name, tokens.c.role, tokens.c.created_at, tokens.c.revoked_at, tokens.c.group
)
BY_DIGEST = COLUMNS.where(tokens.c.digest == sa.bindparam("digest"), tokens.c.revoked_at.is_(None))


@dataclass(frozen=True)
class Token:
    name: str
    role: str
    created_at: datetime
    revoked_at: datetime | None
    group: str | None
    """The only group whose members a door's token can match."""


def create(tx: Transaction, name: str, role: str, group: str | None) -> str:
    if role not in ROLES or not (name.isprintable() and 0 < len(name.strip()) <= 100):
        raise InvalidRequest(
            f"a token needs a name of up to 100 characters and a role from {ROLES}"
        )
    if group is not None and not (role == "door" and (group := read_name("group", group))):
        raise InvalidRequest("only a door's token can be bound to a group, and not to a blank one")
    if tx.count(tokens, tokens.c.name == name):
        raise InvalidRequest(f'the token name "{name}" has been used; the history relies on it')
    secret = "rf_" + secrets.token_urlsafe(32)
    tx.insert(
        tokens,
        [
            {
                "name": name,
                "role": role,
                "digest": _digest(secret),
                "created_at": now(),
                "group": group,
            }
        ],
    )
    tx.record("create_token", name=name, role=role)
    return secret


def revoke(tx: Transaction, name: str) -> None:
    query = sa.select(tokens.c.digest).filter_by(name=name)
    if not (name.isprintable() and (digest := tx.scalar(query))):
        raise NotFound(f'there is no token named "{shown(name)}"')
    mark_revoked(tx, digest)
    tx.journal(revocation_journal.REVOKE_TOKEN, digest)
    tx.record("revoke_token", name=name)


def mark_revoked(tx: Transaction, digest: str) -> None:
    tx.execute(tokens.update().filter_by(digest=digest).values(revoked_at=now()))


def listing(tx: Transaction) -> list[Token]:
    return [Token(*row) for row in tx.execute(COLUMNS.order_by(tokens.c.name))]


def holder(tx: Transaction, secret: str) -> Token | None:
    row = tx.execute(BY_DIGEST, {"digest": _digest(secret)}).first()
    return Token(*row) if row else None


def _digest(secret: str) -> str:
    # A secret of 256 random bits cannot be guessed, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode()).hexdigest()
