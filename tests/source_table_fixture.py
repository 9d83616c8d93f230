"""A host's table of staff, and the edits that a site makes to it."""

from helpers import sql, years_ago

from refresher import Gallery

QUERY = "SELECT id AS person_id, photo, taken_on, active, consent, refresh_consent, updated_at FROM staff -- all: 100%;"


class Host:
    def __init__(self, url, faces):
        self.url, self.faces = url, faces
        blob = "BYTEA" if "postgres" in url else "LONGBLOB"
        sql(
            url,
            f"CREATE TABLE staff (id VARCHAR(40), photo {blob}, taken_on DATE, active VARCHAR(9), consent INT, refresh_consent INT, updated_at INT)",
        )

    def add(self, person_id, face):
        values = {
            "id": person_id,
            "photo": self.faces[face].read_bytes(),
            "day": years_ago(6).isoformat(),
        }
        sql(self.url, "INSERT INTO staff VALUES (:id, :photo, :day, 'Y', 1, 1, 0)", **values)

    def set(self, person_id, **values):
        changes = ", ".join(f"{name} = :{name}" for name in values)
        sql(self.url, f"UPDATE staff SET {changes} WHERE id = :id", id=person_id, **values)

    def remove(self, pattern):
        sql(self.url, "DELETE FROM staff WHERE id LIKE :id", id=pattern)

    def gallery(self, **source):
        return Gallery(source={"url": self.url, "query": QUERY, **source})
