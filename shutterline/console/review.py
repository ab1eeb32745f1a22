"""The review of listings that may be one-off events."""

from typing import Annotated

from fastapi import Form, Request, Response

from processors.record import Id
from shutterline.api.access import Service
from shutterline.console.pages import PAGE, Offset, done, page_router, render
from shutterline.console.sessions import Reviewer
from shutterline.console.wording import link
from shutterline.service import listings
from streams.events import Decision
from streams.listings.queries import ReviewView, review_summary

router = page_router()


@router.get("/review")
def review_page(
    request: Request, services: Service, key: Reviewer, view: ReviewView = "waiting", offset: Offset = 0
) -> Response:
    page, summary = listings.review_queue(services, key, view, offset, PAGE), review_summary(services)
    return render(request, "review.html", page=page, summary=summary, view=view, offset=offset)


@router.put("/review/{listing}")
def record_decision(listing: Id, decision: Annotated[Decision, Form()], services: Service, key: Reviewer) -> Response:
    view = listings.decide(services, listing, key, decision)
    return done(
        f"“{view.name[:80]}” is {'an event' if decision == 'event' else 'a business'}.", undo=link("review", listing)
    )


@router.delete("/review/{listing}")
def withdraw_decision(listing: Id, services: Service, key: Reviewer) -> Response:
    view = listings.decide(services, listing, key, None)
    return done(f"The decision on “{view.name[:80]}” is undone.", undone=link("review", listing))
