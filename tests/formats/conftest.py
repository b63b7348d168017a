import openpyxl
import pytest


@pytest.fixture
def saved(tmp_path):
    """Write text, bytes, or rows as a workbook, and return the path."""

    def save(content):
        path = tmp_path / "table"
        if isinstance(content, list):
            book = openpyxl.Workbook()
            for row in content:
                book.active.append(row)
            book.save(path)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save
