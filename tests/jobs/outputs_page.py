"""Reading back a page that the product wrote."""

from html.parser import HTMLParser


class Page(HTMLParser):
    """A page's tags, attributes and text. It must close what it opens."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.values, self.text, self.open = [], [], "", []
        self.feed(path.read_text(encoding="utf-8"))
        assert not self.open, self.open

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.values += [value for _, value in attributes]
        if tag != "meta":
            self.open.append(tag)

    def handle_endtag(self, tag):
        assert self.open.pop() == tag, tag

    def handle_data(self, data):
        if "style" not in self.open:
            self.text += data + " "
