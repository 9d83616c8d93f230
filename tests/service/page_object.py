"""Someone at the review page, who finds things by what they are called."""

import re


def expect(locator):
    from playwright.sync_api import expect

    return expect(locator)


def plain(text):
    """A pattern for this text, whatever direction marks are in it."""
    return re.compile("[\u2068\u2069]*".join(map(re.escape, text)).replace("/", r"\/"))


class Operator:
    def __init__(self, page, url, token):
        self.page, self.url, self.faults, self.requests = page, url, [], []
        page.on("pageerror", lambda error: self.faults.append(error))
        page.on("dialog", lambda dialog: self.faults.append(dialog))
        page.on(
            "console", lambda line: "Content Security" in line.text and self.faults.append(line)
        )
        page.on("request", self._note)
        page.goto(url)
        expect(page.get_by_label("Token")).to_be_focused()
        page.keyboard.type(f"{token}\n")

    def _note(self, request):
        self.requests.append(f"{request.method} {request.url.removeprefix(self.url)}")
        if self.url not in request.url:
            self.faults.append(request.url)

    def count(self, start):
        return sum(each.startswith(start) for each in self.requests)

    def go(self, address, heading):
        self.page.get_by_role("button", name="Sign out", include_hidden=True).wait_for(
            state="attached"
        )
        with self.page.expect_navigation():
            self.page.goto(f"{self.url}/#{address}")
        self.page.evaluate("new Promise(requestAnimationFrame)")
        expect(self.page.locator("main:not([aria-busy]) h1")).to_have_text(heading)

    def control(self, name, role="button"):
        scope = self.page.locator("dialog[open]") if role == "answer" else self.page.locator("#app")
        return scope.get_by_role("button" if role == "answer" else role, name=plain(name)).first

    def click(self, name, role="button"):
        self.control(name, role).click()

    def agree(self, question, answer):
        self.sees(question)
        self.click(answer, "answer")

    def fill(self, **values):
        for name, value in values.items():
            self.page.locator(f"[name={name}]").fill(value)

    def choose(self, photo):
        self.page.get_by_label("Choose a file").set_input_files(photo)

    def text(self, text):
        return self.page.get_by_text(plain(text)).locator("visible=true")

    def sees(self, text):
        expect(self.text(text).first).to_be_visible()

    def misses(self, text):
        expect(self.text(text)).to_have_count(0)

    def column(self, title):
        return self.page.locator(f"td[data-label='{title}']").all_inner_texts()

    def tab_to(self, name):
        focused = "() => document.activeElement.ariaLabel ?? (document.activeElement.labels?.[0] ?? document.activeElement).textContent"
        for _ in range(80):
            self.page.keyboard.press("Tab")
            if plain(name).search(self.page.evaluate(focused)[:200]) and not self.page.evaluate(
                "document.activeElement === document.body"
            ):
                return
        raise AssertionError(f"the keyboard cannot reach {name}")

    def press(self, name):
        self.tab_to(name)
        self.page.keyboard.press("Enter")
