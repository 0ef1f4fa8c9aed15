from tools import names_page


def test_the_committed_page_is_up_to_date():
  is_current = names_page.PAGE.read_text(encoding="utf-8") == names_page.page()
  assert is_current, f"The page is stale. Run `{names_page.COMMAND}`."
