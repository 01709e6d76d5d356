import java.net.HttpURLConnection;
import java.net.URI;

/** Print the status of each URL. */
class Fetch {
    public static void main(String[] urls) throws Exception {
        for (String url : urls) {
            var connection = (HttpURLConnection) URI.create(url).toURL().openConnection();
            System.out.println("java " + connection.getResponseCode());
        }
    }
}
