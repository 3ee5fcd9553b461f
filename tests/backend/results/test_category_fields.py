from backend.bench.results.categories import Category
from backend.results.filters import CategoryFields


def test_the_api_shows_every_field_of_a_category():
    assert list(CategoryFields.model_fields) == ["key", *Category._fields]
