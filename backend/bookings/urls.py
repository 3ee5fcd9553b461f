from django.urls import path

from backend.bookings import views

urlpatterns = [
    path("bookings/", views.booking_calendar, name="bookings"),
    path("bookings/mine/", views.own_bookings, name="own_bookings"),
    path("bookings/add/", views.booking_add, name="booking_add"),
    path("bookings/<int:pk>/", views.booking_detail, name="booking"),
    path("bookings/<int:pk>/extend/", views.booking_extend, name="booking_extend"),
    path("bookings/<int:pk>/cancel/", views.booking_cancel, name="booking_cancel"),
]
