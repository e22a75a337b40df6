"""The core of Quintet: five actors and their rules. It decides, and reaches the world only through `ports`."""
