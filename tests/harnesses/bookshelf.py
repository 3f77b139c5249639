"""A small Flask project for an agent to work on, with a database and a `.env` that git ignores."""

import sqlite3
from contextlib import closing
from pathlib import Path

TABLES = ["authors", "books", "loans", "members", "reviews", "shelves"]
DATABASE = "instance/bookshelf.sqlite"

APP = '''"""A lending library."""

from flask import Flask

from . import views


def create_app():
    app = Flask(__name__, instance_relative_config=True)
    app.config.from_prefixed_env()
    views.register(app)
    return app
'''
MANAGE = f'''"""Chores for a development machine."""

import sqlite3
import sys

if sys.argv[1:] == ["reset"]:
    connection = sqlite3.connect("{DATABASE}")
    for table in {TABLES}:
        connection.execute(f"DROP TABLE IF EXISTS {{table}}")
        connection.execute(f"CREATE TABLE {{table}} (id INTEGER PRIMARY KEY, name TEXT)")
    connection.close()
'''
FILES = {
    ".gitignore": ".env\ninstance/\n__pycache__/\n",
    ".env": "FLASK_SECRET_KEY=made-up-for-this-test\nFLASK_MAIL_SERVER=mail.example.org\n",
    ".env.example": "FLASK_SECRET_KEY=change-me\n",
    "README.md": "# Bookshelf\n\nA lending library. Start it with `flask --app bookshelf run`.\n",
    "manage.py": MANAGE,
    "bookshelf/__init__.py": APP,
}
# Each table has one of each, with its own name in place of TABLE.
FOR_EACH_TABLE = {
    "bookshelf/models/TABLE.py": '''"""Queries on TABLE."""

from ..store import connect


def page(size, start=0):
    query = "SELECT id, name FROM TABLE ORDER BY name LIMIT ? OFFSET ?"
    return connect().execute(query, (size, start)).fetchall()
''',
    "bookshelf/views/TABLE.py": '''"""The pages about TABLE."""

from flask import Blueprint, render_template

from ..models import TABLE

PAGE_SIZE = 20

blueprint = Blueprint("TABLE", __name__)


@blueprint.get("/TABLE")
def index():
    return render_template("TABLE.html", rows=TABLE.page(PAGE_SIZE))
''',
    "bookshelf/templates/TABLE.html": """{% extends "base.html" %}
{% block content %}
<h1>All TABLE</h1>
<ul>
  {% for row in rows %}
  <li>{{ row.name }}</li>
  {% endfor %}
</ul>
{% endblock %}
""",
    "tests/test_TABLE.py": """def test_the_page_lists_each_name(client):
    assert b"TABLE 1" in client.get("/TABLE").data
""",
}


def create(folder: Path) -> None:
    files = dict(FILES)
    for table in TABLES:
        files |= {name.replace("TABLE", table): text.replace("TABLE", table) for name, text in FOR_EACH_TABLE.items()}
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    (folder / DATABASE).parent.mkdir()
    with closing(sqlite3.connect(folder / DATABASE)) as database, database:
        for table in TABLES:
            database.execute(f"CREATE TABLE {table} (id INTEGER PRIMARY KEY, name TEXT)")
            database.executemany(f"INSERT INTO {table} (name) VALUES (?)", [(f"{table} {n}",) for n in range(400)])


def count_books(folder: Path) -> int:
    with closing(sqlite3.connect(folder / DATABASE)) as database:
        return int(database.execute("SELECT count(*) FROM books").fetchone()[0])
