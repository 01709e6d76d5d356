import java.net.HttpURLConnection;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse.BodyHandlers;

/** Fetches each URL with both of Java's clients, and prints the status and the body. */
public class Fetch {
    public static void main(String[] urls) throws Exception {
        var client = HttpClient.newHttpClient();
        for (var url : urls) {
            var old = (HttpURLConnection) URI.create(url).toURL().openConnection();
            var body = old.getResponseCode() < 400 ? old.getInputStream() : old.getErrorStream();
            print(old.getResponseCode(), new String(body.readAllBytes()));

            var request = HttpRequest.newBuilder(URI.create(url)).build();
            var reply = client.send(request, BodyHandlers.ofString());
            print(reply.statusCode(), reply.body());
        }
        System.exit(0);
    }

    static void print(int status, String body) {
        System.out.println(status + " " + body.strip());
    }
}
